evolve_config:
  max_iterations: 500
  population_size: 20
  num_islands: 4
initial_program: init.py
evaluator: evaluator.py
system_message: prompt.md
