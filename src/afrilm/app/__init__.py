"""What joins the stages: the Python API, the command line, `run`, `sweep`, `report` and `fetch`."""
