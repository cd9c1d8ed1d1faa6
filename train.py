"""Train the attention network. Installed as `cycle-ir-train`."""

from cycle_ir.cli.train import run

if __name__ == "__main__":
    run()
