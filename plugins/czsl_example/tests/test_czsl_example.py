from czsl_core.testing import check_part


def test_every_part_conforms():
    check_part("czsl_example")
