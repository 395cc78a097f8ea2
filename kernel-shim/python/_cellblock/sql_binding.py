"""An exported SQL cell carries a copy of this function, and comes back as SQL only with that copy.
So it stands alone, and changing it leaves the cells of earlier exports as Python."""


def _share(statements: list, parameters: "list | dict") -> list:
    """Each statement takes the parameters that it names, or the next ones of a list."""
    wanted = [sorted(each.named_parameters) for each in statements]
    if isinstance(parameters, dict):
        given = {name.lower(): value for name, value in parameters.items()}
        named = {name.lower() for names in wanted for name in names}
        if named != set(given) or len(given) != len(parameters):
            raise ValueError(f"the SQL takes {sorted(named)}, but was given {sorted(parameters)}")
        return [{name: given[name.lower()] for name in names} for names in wanted]
    if not all(name.isdigit() for names in wanted for name in names):
        raise ValueError("the SQL has named parameters, but was given a list")
    if sum(map(len, wanted)) != len(parameters):
        raise ValueError(f"the SQL takes {sum(map(len, wanted))} parameters, not {len(parameters)}")
    rest = iter(parameters)
    return [[next(rest) for _ in names] for names in wanted]
