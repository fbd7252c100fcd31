rule regenerate:
    """Renders published reports again from their samples. Nothing is timed."""
    log:
        CACHE / "regenerate.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        slots=1,
    params:
        job=schedule.job,
        folder=config.get("published", PUBLISHED),
        template=config.get("template", ""),
    message:
        "regenerate"
    shell:
        "exec {params.job} regenerate {params.folder:q} --template={params.template:q} --log {log:q}"
