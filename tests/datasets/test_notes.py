import logging

from snnexp.datasets.notes import collect_notes, logger


def test_collect_notes_prints_and_collects_each_note_once(capsys):
    with collect_notes() as notes:
        logger.warning("25% are missing")
        logging.getLogger("snnexp.tasks").warning("25% are missing")
    logger.warning("later")
    assert notes == ["25% are missing"]
    assert capsys.readouterr().err == "note: 25% are missing\nnote: later\n"


def test_muted_notes_do_not_reach_terminal_or_outer_block(capsys):
    with collect_notes() as outer, collect_notes(muted=True) as inner:
        logger.warning("provisional")
    assert (outer, inner, capsys.readouterr().err) == ([], ["provisional"], "")
