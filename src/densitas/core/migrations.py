"""Bringing the document of an older model file up to the present format."""

from typing import Any


def from_version_1(node: Any) -> Any:
    """A schema's `relations` became linear rules, which are now a part of the law."""
    if isinstance(node, list):
        return list(map(from_version_1, node))
    if not isinstance(node, dict):
        return node
    node = {key: from_version_1(value) for key, value in node.items()}
    fields = node.get("fields", {})
    if node.get("type") == "schema" and "relations" in fields:
        fields["rules"] = [_linear_rule(**relation["fields"]) for relation in fields.pop("relations")]
    elif node.get("type") in ("model", "bound") and fields["space"]["fields"].get("rules"):
        fields["law"] = {"type": "with_sums", "fields": {"inner": fields["law"], "schema": fields["space"]}}
    return node


def _linear_rule(names: list[str], slopes: list[float], total: float, held: Any = ()) -> dict[str, Any]:
    """The columns times their slopes added up to the total, and the first was the derived one."""
    rest = [-slope / slopes[0] for slope in slopes[1:]]
    fields = {"column": names[0], "sources": names[1:], "slopes": rest, "constant": total / slopes[0]}
    return {"type": "linear_rule", "fields": fields}
