"""How answers come and go that are files of their own."""

from diagnose.problems.answer_files import AnswerFiles


class MaskAnswerFiles(AnswerFiles):
    pass
