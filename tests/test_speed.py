from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest
from helpers import dense, refusal, run
from numpy.testing import assert_allclose, assert_array_equal

import invkit as ik
from invkit.io.tracks import read_track
from invkit.operators.gradient import Difference
from invkit.solvers.inverse import BandedGrams

METRES = 111_319.49  # In a degree of the equator.
TIMES = np.arange(600.0)
SPEEDS = (12 * np.sin(TIMES / 40)).clip(0)
EAST = np.r_[0, np.cumsum(SPEEDS[1:] + SPEEDS[:-1]) / 2]


def fixes(east=EAST, noise=2.0):
    north, across = np.random.default_rng(0).normal(0, noise, (2, len(east)))
    return north / METRES, (east + across) / METRES


def error(found):
    return np.sqrt(np.mean((found - SPEEDS) ** 2))


@pytest.mark.parametrize("prior", [None, ik.TV()])
@pytest.mark.parametrize("wild", [[], [0, 100, 101, 350, 599], range(200, 206)])
def test_noise_and_wild_fixes(prior, wild):
    lat, lon = fixes()
    lat[list(wild)] += 700 / METRES
    found = ik.tasks.speed(TIMES, lat, lon, prior)
    assert found.converged and error(found.x) < 0.7
    assert found.x[140:230].mean() < 0.2
    assert np.mean(np.abs(found.x - SPEEDS) < 1.96 * found.std) > 0.93
    assert np.median(found.std) < 0.8


def test_standing_still():
    assert ik.tasks.speed(TIMES, *fixes(0 * EAST, 5.0)).x.mean() < 0.05
    assert_array_equal(ik.tasks.speed([0, 1, 2, 3, 4], [50] * 5, [8] * 5).x, 0)


def test_order_repeats_and_blanks_change_nothing():
    lat, lon = fixes()
    order = np.random.default_rng(1).permutation(np.r_[0:600, 0:600:2, 0:600:3])
    columns = np.column_stack([TIMES, lat, lon])[order]
    columns = np.vstack([columns, [np.nan, 0, 0], [7, np.nan, 0]])
    found = ik.tasks.speed(*columns.T).x
    assert_allclose(found[:-2], ik.tasks.speed(TIMES, lat, lon).x[order])
    assert np.isnan(found[-2:]).all()


def test_gaps_and_segments():
    late = TIMES >= 310
    assert error(ik.tasks.speed(TIMES + 3e4 * late, *fixes(EAST + 5e4 * late)).x) < 0.5
    assert error(ik.tasks.speed(TIMES % 310, *fixes(), segments=late).x) < 0.5


def test_anywhere_on_earth():
    lon = (179.99 + np.arange(30) * 20 / 55_800 + 180) % 360 - 180
    moments = np.datetime64("2024-03-01") + np.arange(30).astype("m8[s]")
    assert_allclose(ik.tasks.speed(moments, [60] * 30, lon).x, 20, rtol=1e-3)


def test_the_three_fixes_of_the_slide():
    lat, lon = [39.974408918, 39.974397078, 39.973982524], [116.3035221, 116.30352693, 116.30362184]
    found = ik.tasks.speed([0, 1, 3], lat, lon)
    assert ((found.x > 1.4) & (found.x < 23.4) & (found.std > 1)).all()


def test_the_band_is_the_inverse_matrix():
    parts = [ik.Mask(np.linspace(0.1, 1, 9)), Difference(8) @ Difference(9)]
    inverse = np.linalg.inv(sum(dense(part).T @ dense(part) for part in parts))
    bands = BandedGrams(parts).invert([ik.arrays.to_tensor([1.0], "w")] * 2).bands()
    for k in range(3):
        assert_allclose(bands[k, : 9 - k], inverse.diagonal(k))


START = datetime(2024, 3, 31, 23, 59, 50, tzinfo=UTC)
MOMENTS = [START + timedelta(seconds=n) for n in range(20)]
LAT, LON = 50.5 + np.arange(20) ** 2 * 1e-6, -8.25 + np.arange(20) * 1e-4


def table(header, time, row="{time},{lat},{lon}"):
    rows = zip(MOMENTS, LAT, LON, strict=True)
    lines = (row.format(time=time(m), lat=f"{a:.6f}", lon=f"{b:.6f}") for m, a, b in rows)
    return "\n".join([header, *lines]) + "\n"


def spelled(pattern):
    return lambda moment: moment.strftime(pattern)


def in_zones(moment):
    return moment.astimezone(timezone(timedelta(hours=-7 * (moment.second % 2)))).isoformat()


POINT = '<trkpt lat="{lat}" lon="{lon}"><time>{time}</time></trkpt>'
FILES = {
    "unix.csv": table("time,lat,lon", datetime.timestamp),
    "millis.csv": table("Timestamp,Latitude,Longitude", lambda m: int(1000 * m.timestamp())),
    "zones.csv": table("\ufeffLNG,LAT,Date Time", in_zones, "{lon},{lat},{time}"),
    "german.csv": "Fahrt 7\n\n"
    + table(
        "Zeit (UTC);Lat [°];Lon [°]", spelled("%d/%m/%Y %H:%M:%S"), "{time};{lat};{lon}\r\n;;"
    ).replace(".", ","),
    "american.txt": table(
        "time\tlatitude\tlong", spelled("%m/%d/%Y %I:%M:%S %p"), "{time}\t{lat}\t{lon}"
    ),
    "split.csv": table(
        "date,time,lat,lon,true_lat\n,,deg,deg,deg",
        spelled("%d %b %Y,%H:%M:%S"),
        "{time},{lat} N,{lon},0",
    ),
    "clock.csv": table("# time lat lon", spelled("%H:%M:%S"), "{time} {lat} {lon}"),
    "geolife.plt": table(
        "Geolife trajectory\nWGS 84\nAltitude is in Feet\nReserved 3\n"
        "0,2,255,My Track,0,0,2,8421376\n0",
        spelled("%Y-%m-%d,%H:%M:%S"),
        "{lat},{lon},0,492,45382.9,{time}\r",
    ),
    "walk.GPX": table(
        '<gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>', in_zones, POINT
    )
    + "</trkseg></trk></gpx>",
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(name):
    Path(name).write_text(FILES[name], "utf-8", newline="")
    track = read_track(name)
    assert_allclose(track.times.seconds - track.times.seconds[0], np.arange(20))
    assert_allclose([track.lat, track.lon], [LAT, LON])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,50.5,8.2\n2,50.5,8.3\n", "no header"),
        ("lat,lon,ele\n50.5,8.2,1\n", "no column named time"),
        ("time,lat,lon\n1,50,5,8,2\n", "line 2"),
        ("time,lat,lon\n1,50.5,8.2\n2,50.", "line 3"),
        ("time,lat,lon\n1,116.3,39.9\n2,116.3,39.9\n", "swapped"),
        ("time,lat,lon\n,50,8\n,50,8.1\n", "0 of the 2 fixes"),
        ("time,lat,lon\n3/4/2024 23:59:59,50,8\n4/4/2024 00:00:01,50,8\n", "day or the month"),
        ("time,lat,lon\n2024-03-04T10:00:00Z,50,8\n2024-03-04T12:00:01,50,8\n", "zones"),
        ("time,lat,lon\n2024-03-04 10:00,50,8\n2024-03-04 10:00,50,8\n", "no seconds"),
        ("time,lat,lon\n45382.50001,50,8\n45382.50002,50,8\n", "spreadsheet"),
        ("time,gps lat,lat deg,lon\n1,50,51,8\n", "could each be"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(text, words):
    Path("track.csv").write_text(text)
    assert words in refusal("speed track.csv -o speed.csv")
    assert [path.name for path in Path().iterdir()] == ["track.csv"]


def test_command():
    Path("walk.gpx").write_text(
        FILES["walk.GPX"].replace("</trkseg>", '<trkpt lat="1" lon="1"/></trkseg>')
    )
    assert "20 fixes (1 without" in run("speed walk.gpx -o speed.csv").output
    found = np.genfromtxt("speed.csv", delimiter=",", names=True, dtype=None)
    assert found["time"][0] == "2024-03-31T23:59:50+00:00"
    assert_allclose(found["speed_mps"], np.hypot(7.095, 0.2225 * np.arange(20)), atol=0.08)
    assert (found["low_mps"] < found["speed_mps"]).all() and Path("speed-plot.png").exists()


@pytest.mark.parametrize(("radius", "pace"), [(30, 10), (35, 14), (70, 25), (30, 18)])
def test_circling_is_no_noise(radius, pace):
    circle, (lat, lon) = radius * np.exp(1j * TIMES * pace / radius) / METRES, fixes(0 * EAST)
    found = ik.tasks.speed(TIMES, lat + circle.imag, lon + circle.real).x
    assert np.sqrt(np.mean((found - pace) ** 2)) < 0.1 * pace


def test_a_take_off_after_a_long_wait():
    rolling = (TIMES - 568).clip(0)
    found = ik.tasks.speed(TIMES, *fixes(1.25 * rolling**2, 3.0)).x
    assert np.abs(found - 2.5 * rolling).max() < 6 and found[:500].mean() < 0.1


@pytest.mark.parametrize(("pace", "hold"), [(25, 5), (1.4, 5), (40, 3)])
def test_a_logger_that_repeats_its_last_fix(pace, hold):
    assert_allclose(
        ik.tasks.speed(TIMES, 0 * TIMES, pace * (TIMES // hold * hold) / METRES).x, pace, rtol=0.01
    )


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("time (µs),lat,lon\n0,1,1\n2000000,1,1", [0, 2]),
        ("time,lat,lon\n06:00:10,1,1\n19:00:11,1,1", [0, 46801]),
        ("time,lat,lon,source\n# note\n0,nan,1,interpolated\n3,1,1,gps", [0, 3]),
        (
            "time,utc_offset,lat,lon\n2024-03-31 01:59:59,+01:00,1,1\n"
            "2024-03-31 03:00:00,+02:00,1,1",
            [0, 1],
        ),
        (
            "time,lat,lon\n" + "".join(f"{t},1,1\n" for t in np.r_[120050:120060, 120100:120110]),
            range(20),
        ),
    ],
)
def test_times_that_could_be_misread(text, seconds):
    Path("track.csv").write_text(text, "utf-8")
    found = read_track("track.csv").times.seconds
    assert_allclose(found - found[0], seconds)


def test_hemispheres_and_headings_in_columns():
    Path("track.csv").write_text("time,lat,N/S,lon,E/W,track\n0,33.1,S,70.5,W,90\n")
    track = read_track("track.csv")
    assert (track.lat, track.lon, track.segments) == (-33.1, -70.5, None)
