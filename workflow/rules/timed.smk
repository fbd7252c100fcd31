rule timed:
    """All measurements and no report. The commands that take --cluster ask for this."""
    input:
        schedule.last_outputs,
    localrule: True
