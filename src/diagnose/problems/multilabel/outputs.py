"""What `predict` and an exported model write."""

from diagnose.problems.outputs import OutputFormat


class FindingOutput(OutputFormat):
    pass
