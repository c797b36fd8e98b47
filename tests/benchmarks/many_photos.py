"""Whole commands on many photos: `predict`'s memory, and a second `search`."""

from photos import RANDOM, czsl, distinct_copies, jpeg_table, workplace

import czsl_core


def small_run(table, size):
    overrides = RANDOM | {"train.min_steps": 0}
    out = table.parent / f"run-{size}"
    flags = {"words": "random", "epochs": 1, "image_size": size}
    return czsl_core.run("best", data=table, out=out, overrides=overrides, **flags).path


def main():
    with workplace() as folder:
        table = jpeg_table(folder / "drawn", 300, 128)
        drawn = sorted(table.parent.glob("images/*"))
        few, many = (distinct_copies(drawn, folder / str(n), n) for n in (10_000, 100_000))
        run = small_run(table, 128)
        first, second = (czsl("search", run, pair, few)[0] for pair in ("red star", "circle"))
        print(f"Searching 10,000 photos: {first:.1f} s, then {second:.1f} s, {second / first:.3f}")
        run = small_run(table, 32)  # Small, to be quick. A larger size only adds a fixed amount.
        found = [czsl("predict", run, e, "--out", f"{e}.jsonl") for e in (few, many)]
        print(
            "Predicting 10,000 photos: {:.0f} s, {:.0f} MB. 100,000: {:.0f} s, {:.0f} MB.".format(
                *found[0], *found[1]
            ),
            f"{found[1][1] / found[0][1]:.2f}× the memory",
        )


if __name__ == "__main__":
    main()
