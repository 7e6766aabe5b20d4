"""Real tables for benchmarks, from a folder that the user gives."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

_FEW_VALUES, _MOST_LABELS = 10, 60


def tables(folder: str, names: Iterable[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table's complete rows, shuffled, in the columns that every peer can take: numbers, and labels as text."""
    for name in names:
        path = next(Path(folder).glob(f"{name}.*"))
        table = (pd.read_parquet if path.suffix == ".parquet" else pd.read_csv)(path)
        table = table.loc[:, table.isna().mean() < 0.3].select_dtypes(exclude=["datetime", "datetimetz"]).dropna()
        kept = {}
        for column, values in table.items():
            distinct = values.nunique()
            if pd.api.types.is_numeric_dtype(values) and distinct > _FEW_VALUES:
                is_key = distinct == len(values) and not (values % 1).any()
                kept |= {} if is_key else {column: values.astype(float)}
            elif 1 < distinct <= _MOST_LABELS:
                kept[column] = ("is " + values.astype(str)).astype(object)
        yield name, pd.DataFrame(kept).sample(frac=1, random_state=0, ignore_index=True)


def numbers_of(table: pd.DataFrame) -> list[str]:
    return list(table.select_dtypes("number"))


def coded(table: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """With labels as their rank among those of `like`."""
    ranks = {
        name: {x: k for k, x in enumerate(sorted(set(like[name])))} for name in like if name not in numbers_of(like)
    }
    return table.assign(**{name: table[name].astype(object).map(rank) for name, rank in ranks.items()}).astype(float)


def print_table(rows: dict[str, dict], heading: str = "table", digits: int = 2, with_mean: bool = True) -> None:
    frame = pd.DataFrame.from_dict(rows, orient="index")
    if with_mean:
        frame.loc["**mean**"] = frame.mean()
    print(f"| {heading} |", " | ".join(frame), "|\n|" + "---|" * (frame.shape[1] + 1))
    for name, row in frame.iterrows():
        print(f"| {name} |", " | ".join(f"{value:.{digits}f}" for value in row), "|", flush=True)
