"""One photo against VAW-CZSL's 440 × 541 pairs, on a loaded run: the first call and later ones."""

import statistics

from photos import RANDOM, distinct_copies, elapsed, jpeg_table, workplace

import czsl_core

ATTRIBUTES, OBJECTS = 440, 541


def main():
    with workplace() as folder:
        drawn = sorted(jpeg_table(folder / "drawn", 300, 64).parent.glob("images/*"))
        train = [(o % ATTRIBUTES, o, "train") for o in range(OBJECTS)]
        held = [(a + a % 2 * i, a, s) for i, s in ((1, "val"), (2, "test")) for a in range(16)]
        photos = sorted(distinct_copies(drawn, folder / "photos", len(train + held)).iterdir())
        lines = [f"{p},a{a},o{o},{s}" for p, (a, o, s) in zip(photos, train + held, strict=True)]
        (folder / "labels.csv").write_text("\n".join(["image,attribute,object,split", *lines]))
        overrides = RANDOM | {"train.min_steps": 0, "words.random.width": 384}
        flags = {"data": folder / "labels.csv", "words": "random", "epochs": 1}
        run = czsl_core.load_run(
            czsl_core.run("best", out=folder / "run", overrides=overrides, **flags).path
        )
        first, *later = (elapsed(lambda photo=photo: run.predict(photo)) for photo in photos[:8])
        print(
            f"First call {first:.2f} s, second {later[0]:.3f} s,",
            f"median after the first {statistics.median(later):.3f} s",
        )


if __name__ == "__main__":
    main()
