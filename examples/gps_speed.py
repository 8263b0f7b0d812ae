"""A drive with stops, noise and wild fixes. Writes gps_speed.png."""

import numpy as np
from matplotlib.figure import Figure

import invkit as ik

rng, times = np.random.default_rng(0), np.arange(400.0)
truth = (14 * np.sin(times / 25) + 4).clip(0, 14)
east, north = np.cumsum(truth) - truth / 2 + rng.normal(0, 3, 400), rng.normal(0, 3, 400)
north[[60, 210, 211]] += 150

found = ik.tasks.speed(times, north / 110_574, east / 111_319)

plain = np.hypot(np.gradient(east), np.gradient(north))
scores = {"differences": -np.std(plain - truth), "invkit": -np.std(found.x - truth)}
figure = Figure((9, 3.4), layout="constrained")
axes = figure.subplots(subplot_kw={"xlabel": "seconds", "ylabel": "m/s", "ylim": (0, 25)})
axes.plot(times, plain, color="0.7", linewidth=0.6, label="plain differences")
axes.fill_between(times, found.x - 2 * found.std, found.x + 2 * found.std, alpha=0.3)
axes.plot(times, found.x, label="invkit")
axes.plot(times, truth, "k:", label="truth")
axes.legend(ncols=3)
figure.savefig("gps_speed.png")
