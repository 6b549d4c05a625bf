available: list[str]
instruction_set: str
