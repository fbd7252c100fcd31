include: "workflow/Snakefile"


# An include does not pass its default target on.
workflow.default_target = "summary"
