"""`python -m proxy.simulator PORT` serves the simulator on loopback until it is interrupted."""

import argparse

import uvicorn

from proxy.simulator import Simulator

parser = argparse.ArgumentParser(prog="python -m proxy.simulator", description="Serve a simulated model provider.")
parser.add_argument("port", type=int)
uvicorn.run(Simulator(keep=100), port=parser.parse_args().port, lifespan="off", access_log=False, ws="none")
