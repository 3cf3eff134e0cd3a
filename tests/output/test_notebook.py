import dxkit

HOSTILE = "</script><img src=x onerror=alert(1)><!--$data"


def test_a_run_shows_itself_in_a_notebook(digits):
    named = dxkit.Model(lambda x: x.flatten(1)[:, 400:402], class_names=[HOSTILE, HOSTILE])
    html = dxkit.run(
        {HOSTILE: named}, digits[:40], oracle="changed", constraints="linf:eps=255", out="run"
    )._repr_html_()
    assert '<img src="data:image/png' in html and HOSTILE not in html and "&lt;/script" in html
