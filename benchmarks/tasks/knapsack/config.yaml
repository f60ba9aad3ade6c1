evolve_config:
  max_iterations: 1000
initial_program: init.py
evaluator: evaluator.py
system_message: prompt.md
