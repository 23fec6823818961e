"""The page, driven in a real browser."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from ctuq.apply import viewer
from tests.apply.scenes import measured

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = """--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --virtual-time-budget=60000 --dump-dom"""
DRIVER = """<script>
async function reach(position) {
  while (!byId("position").textContent.startsWith(`${position} of`)) await new Response("").text();
}
function choose(select, value) {
  select.value = value;
  select.dispatchEvent(new Event("change"));
}
(async () => {
  const [pane] = PANES;
  const pixels = () => pane.picture.getContext("2d").getImageData(0, 0, 64, 64).data;
  const reds = () => [...pixels().filter((_, k) => k % 4 === 0)];
  await reach(1);
  document.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
  await reach(2);
  const seen = { second: byId("flag").textContent };
  byId("next-flagged").click();
  await reach(3);
  seen.third = byId("flag").textContent;
  seen.maps = Object.fromEntries(Object.entries(state.maps).map(([name, hu]) => [name, [...hu]]));
  choose(pane.window, "Lung");
  seen.lung = reds();
  choose(pane.map, "upper");
  seen.upper = reds();
  document.body.replaceChildren(element("pre", JSON.stringify(seen)));
})();
</script></body>"""


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_person_can_step_switch_maps_and_windows_and_find_the_flagged_slice(study, tmp_path):
    clean, metal = (study.reconstruct(measured(study.path, name)["sinogram"]) for name in ("test", "metal"))
    calm, worst = clean.summary["shift_score"].argmin(), metal.summary["shift_score"].argmax()
    sinograms = [
        *[measured(study.path)["sinogram"][calm]] * 2,
        measured(study.path, "metal")["sinogram"][worst],
    ]
    study.reconstruct(sinograms, tmp_path / "out")
    page = (tmp_path / "out" / "viewer.html").read_text()
    assert not re.search(r"https?:|\b(src|href)=|url\(", page)
    (tmp_path / "driven.html").write_text(page.replace("</body>", DRIVER))
    command = [BROWSER, *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", tmp_path / "driven.html"]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", shown)[1]))

    assert (seen["second"], seen["third"]) == ("Not flagged", "Flagged for review")
    for name, maps in metal.maps.items():
        tolerance = {"atol": 0.501} if name in ("mean", "lower", "upper") else {"rtol": 0.011, "atol": 0.01}
        np.testing.assert_allclose(seen["maps"][name], maps[worst].ravel(), **tolerance, err_msg=name)
    for key, name in {"lung": "mean", "upper": "upper"}.items():
        grey = np.clip((metal.maps[name][worst].ravel() + 1350) / 1500, 0, 1) * 255
        np.testing.assert_allclose(seen[key], grey, atol=1)


def test_a_page_with_too_many_pixels_is_thinned_and_says_so(study, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "MOST_PIXELS", 64 * 64)
    study.reconstruct(measured(study.path)["sinogram"][:4], tmp_path, method="fbp")
    page = (tmp_path / "viewer.html").read_text()
    assert "one pixel in 2 along each side" in page
    assert '"side": 32' in page
