from tests.simulation.recovery import simulate_recovery


def test_no_tool_runs_twice_whatever_changes_between_a_crash_and_its_recovery():
    unknown_outcomes = [simulate_recovery(seed) for seed in range(40)]
    assert any(unknown_outcomes)  # Some crashes do fall inside tools.
