from contract.subject import Subject

import densitas

SUBJECTS = {
    "kernel": Subject(densitas.KernelDensity()),
    "kernel-adaptive": Subject(densitas.KernelDensity("adaptive")),
    "kernel-compact": Subject(densitas.KernelDensity("scott", kernel="biweight"), ("size", "visits", "colour")),
    "histogram": Subject(densitas.Histogram()),
    "histogram-rule": Subject(densitas.Histogram("sturges"), ("weight", "claim")),
}
