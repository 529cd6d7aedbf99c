"""Which class each value or colour of a mask file stands for."""
