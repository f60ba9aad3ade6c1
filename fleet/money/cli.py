from collections.abc import Callable

import click

from portal.cli.client import connect
from portal.cli.output import answer, command, table
from portal.errors import InvalidArgumentError
from portal.text import cost_text

CAP_OPTIONS = [
    click.Option(["--max-cost"], type=float, metavar="USD", help="Stop before the calls cost more."),
    click.Option(["--max-total-tokens"], type=int, metavar="N", help="Stop before they use more tokens."),
    click.Option(["--max-seconds"], type=float, metavar="S", help="Stop after running this long."),
    click.Option(["--target-score"], type=float, metavar="X", help="Stop once the best has this score."),
    click.Option(["--patience"], type=int, metavar="N", help="Stop after N candidates with no new best."),
]


def price_option(purpose: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--price",
        "prices",
        multiple=True,
        metavar="MODEL=IN,OUT[,CACHED]",
        callback=lambda context, parameter, values: "\n".join(values) or None,
        help=f"US dollars for a million tokens{purpose}.",
    )


@command()
@click.option("--budget", metavar="USD", help="Set the monthly budget, or with `none` remove it.")
@click.option("--team", envvar="SKERRY_TEAM", help="Needed to set a budget if you are in several.")
def spending(budget: str | None, team: str | None) -> None:
    """Show what the fleet's model calls have cost, by team and month."""
    client = connect()
    teams = [each for each in client.rows("spending/") if team in (None, each["name"])]
    if (team or budget is not None) and len(teams) != 1:
        raise InvalidArgumentError("Name one of your teams with --team.")
    if budget is not None:
        amount = None if budget == "none" else budget
        teams = [client.call("PUT", f"spending/{teams[0]['id']}/", json={"monthly_budget": amount})]
    nothing = {"month": "", "calls": 0, "cost": 0, "unpriced_calls": 0}
    rows = [
        [
            each["name"],
            each["monthly_budget"],
            it["month"][:7],
            it["calls"],
            cost_text(it["cost"], it["unpriced_calls"]),
        ]
        for each in teams
        for it in each["months"] or [nothing]
    ]
    answer(teams, table(["TEAM", "BUDGET", "MONTH", "CALLS", "COST"], rows))


@command()
@click.argument("connection", type=click.IntRange(1, 10**17))
@price_option(". Other models keep theirs")
@click.option(
    "--most-calls", type=click.IntRange(0), metavar="N", help="Calls at once over all runs; 0 for any."
)
def prices(connection: int, prices: str | None, most_calls: int | None) -> None:
    """Show or set a connection's prices, and its limit on calls at once."""
    client, path = connect(), f"connections/{connection}/"
    found = client.get(path)
    changes: dict[str, object] = {} if most_calls is None else {"most_calls": most_calls or None}
    if prices:
        kept = [" ".join([model, *map(str, _rates(price))]) for model, price in found["prices"].items()]
        changes["prices"] = "\n".join([*kept, prices])
    if changes:
        found = client.call("PATCH", path, json=changes)
    rows = [[model, *_rates(price), ""][:4] for model, price in found["prices"].items()]
    limit = f"Calls at once: {found['most_calls'] or 'any number'}"
    answer(found, f"{table(['MODEL', 'INPUT', 'OUTPUT', 'CACHED INPUT'], rows)}\n{limit}")


def _rates(price: dict[str, float]) -> list[float]:
    return [price[name] for name in ("input", "output", "cached_input") if name in price]
