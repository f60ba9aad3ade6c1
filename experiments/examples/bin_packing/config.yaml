evolve_config:
  max_iterations: 200
  population_size: 20
  num_islands: 2
initial_program: init.py
evaluator: evaluator.py
system_message: prompt.md
