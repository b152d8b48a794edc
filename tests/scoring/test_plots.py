from mtkit.display import raster


def test_a_png_shows_names_in_other_scripts():
    def png(name):
        series = {name: [(1, 20), (3, 24)]}
        return raster.lines("BLEU", series, "AL", labels={name: ["1", "3"]}, levels={"$\\offline$": 30})

    # Letters that a font lacks would all be drawn as the same box.
    assert len({png(name) for name in ("да", "не", "αβ", "čř")}) == 4
