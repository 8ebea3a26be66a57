"""The most that a history file may hold. Each is well above what a processor or a spreadsheet writes."""

# As it is stored, and for a workbook also as it unpacks.
MAX_FILE_BYTES = 1024**3
# Empty lines count too.
MAX_LINES = 20_000_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_COLUMNS = 2000
# The csv module's own limit, for a cell of any column.
MAX_CELL_CHARACTERS = 131_072
# For a cell that is read as a name or an id, and for one that is read as an amount or a time.
MAX_NAME_CHARACTERS = 1000
MAX_NUMBER_CHARACTERS = 200
# How far down a title may push the header.
HEADER_LINES = 50

# The last row that a spreadsheet has.
MAX_WORKSHEET_ROWS = 1_048_576
MAX_WORKSHEETS = 256
MAX_WORKBOOK_PARTS = 10_000
# A workbook may unpack to this many times its size, or to `SMALL_WORKBOOK_BYTES` if that is more.
MAX_UNPACKING_RATIO = 100
SMALL_WORKBOOK_BYTES = 1024**2
MAX_XML_DEPTH = 64
# In one row or text, and in all that is neither: styles, links and the like.
MAX_ROW_ELEMENTS = 100_000
MAX_OTHER_ELEMENTS = 500_000
# Formulas that stand once in the file and are copied to many cells, if some have no saved result.
MAX_COPIED_FORMULA_CHARACTERS = 2_000_000
