"""The layout of lowered programs, which the host writes and the kernels read."""

from torchgp.engine.codes import PAD

#: A program's header: where its instructions start, how many there are, and its last parameter.
HEADER = 3
FIRST, COUNT, USED = range(HEADER)
#: An instruction: an operator, two operands, and whether a parameter lies below it.
WORDS = 4
CODE, A, B, TUNED = range(WORDS)
#: An operand is its kind plus KINDS times an index: of a column, a literal, a parameter or an
#: instruction. Of two results, LATER is the one computed last. A unary operator's B is ABSENT.
KINDS = 8
COLUMN, LITERAL, PARAMETER, LATER, EARLIER, ABSENT = range(6)
COPY = PAD  # the code of a tree that is one leaf
#: The results that fit in registers at once. A tree needs 191 nodes to hold more.
STACK_DEPTH = 6
