"""The process that runs sPyNNaker. Its argument is the directory that contains the request."""

import pickle
import sys
from pathlib import Path

import pyNN.spiNNaker as sim
from spynnaker.pyNN.data import SpynnakerDataView

from snnexp.backends.spinnaker.driver import execute_request
from snnexp.backends.spinnaker.inspection import read_mapping, read_provenance
from snnexp.backends.spinnaker.launch import REQUEST_FILE, RESPONSE_FILE

if __name__ == "__main__":
    request = pickle.loads(Path(sys.argv[1], REQUEST_FILE).read_bytes())
    try:
        recordings = execute_request(sim, request)
        response = recordings, read_mapping(request.network.step_count), read_provenance()
    finally:
        if SpynnakerDataView.is_setup():
            sim.end()  # releases the board
    Path(sys.argv[1], RESPONSE_FILE).write_bytes(pickle.dumps(response))
