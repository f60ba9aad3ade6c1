evolve_config:
  max_iterations: 50 # each iteration tries one candidate on each island
  population_size: 20 # how many good candidates are kept as parents
  num_islands: 2 # groups that evolve apart and now and then share their best
initial_program: init.py # the program to improve
evaluator: evaluator.py # scores each candidate
system_message: prompt.md # tells the model what the task is
