def add(world):
    run = world.rows.run
    world.address("(api-)?compare", {"runs": run.pk})
