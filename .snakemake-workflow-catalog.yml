usage:
  mandatory-flags:
    desc: Without --configfile, the suite in config/config.yaml runs.
    flags: ""
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
