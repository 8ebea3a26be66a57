from tests.manual import examples


def test_the_manuals_example_runs(node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(examples("rails.md", "python").replace("http://127.0.0.1:7401", node.url), names)
    with names["shop"] as shop:
        assert shop.payment(names["refund"]).state == "PAID"
