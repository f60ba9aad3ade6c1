from portal.cli.client import connect
from portal.cli.output import answer, command, table


@command()
def sandbox() -> None:
    """Show which protections are in force on each machine that evaluates."""
    machines = list(connect().rows("machines/"))
    rows = [
        [machine["host"], protection["name"], "yes" if protection["in_force"] else "NO", protection["detail"]]
        for machine in machines
        for protection in machine["protections"]
    ]
    text = table(["MACHINE", "PROTECTION", "IN FORCE", "DETAIL"], rows)
    answer(machines, text if rows else "No worker has started yet. Run `skerry serve`.")
