"""Retarget photos. Installed as `cycle-ir`."""

from cycle_ir.cli.infer import run

if __name__ == "__main__":
    run()
