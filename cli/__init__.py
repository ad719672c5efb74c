"""Arguments and rendering for the `otari` program."""


def main() -> None:
    from .app import otari

    otari(prog_name="otari")
