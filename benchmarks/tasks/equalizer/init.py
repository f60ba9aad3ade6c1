"""The gains of twelve overlapping bands."""

# EVOLVE-BLOCK-START
gain_00 = 0.5
gain_01 = 0.5
gain_02 = 0.5
gain_03 = 0.5
gain_04 = 0.5
gain_05 = 0.5
gain_06 = 0.5
gain_07 = 0.5
gain_08 = 0.5
gain_09 = 0.5
gain_10 = 0.5
gain_11 = 0.5
# EVOLVE-BLOCK-END
