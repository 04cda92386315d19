"""What pymeasure and QCoDeS send. pymeasure's own driver runs; QCoDeS' lines are replayed."""

import pytest
from pymeasure.adapters import Adapter
from pymeasure.instruments.agilent import AgilentB1500

MODULES = {1: "B1517A", 2: "B1517A", 3: "B1520A"}
WIRING = {"b1500.1": 0, "b1500.2": 1}


class RigAdapter(Adapter):
    def __init__(self, rig):
        super().__init__()
        self.rig = rig

    def _write(self, command):
        self.rig.write(command)

    def _read(self):
        return self.rig.ask()

    def _read_bytes(self, count, break_on_termchar):
        return self.rig.emulator.read(count, 10).data


@pytest.fixture
def b1500(make_rig):
    b1500 = AgilentB1500(RigAdapter(make_rig(wiring=WIRING, modules=MODULES)))
    b1500.initialize_all_smus()
    b1500.data_format(21, 1)
    b1500.smu1.enable()
    b1500.smu2.enable()
    return b1500


def test_pymeasure_staircase(b1500):
    b1500.meas_mode("STAIRCASE_SWEEP", b1500.smu1)
    b1500.smu1.adc_type = "HRADC"
    b1500.smu1.meas_range_current = "1 nA"
    b1500.smu1.meas_op_mode = "COMPLIANCE_SIDE"
    b1500.adc_setup("HRADC", "AUTO", 6)
    b1500.sweep_timing(0, 0.01)
    b1500.sweep_auto_abort(False)
    b1500.smu1.staircase_sweep_source("VOLTAGE", "LINEAR_SINGLE", "Auto Ranging", 0, 0.8, 3, 1e-3)
    b1500.clear_buffer()
    b1500.clear_timer()
    b1500.send_trigger()
    b1500.check_idle()
    points = [b1500.read_channels(2) for _ in range(3)]
    assert [point[1][3] for point in points] == [0, 0.4, 0.8]
    assert [point[0][3] for point in points] == pytest.approx([0, 4e-5, 8e-5], abs=2e-7)
    assert b1500.query_staircase_sweep_settings()["SMU1"]["Number of Steps"] == "3"


def test_pymeasure_sampling(b1500):
    b1500.meas_mode("SAMPLING", b1500.smu1)
    b1500.sampling_mode = "LINEAR"
    b1500.sampling_timing(0, 0.005, 3)
    b1500.sampling_auto_abort(False, post="BIAS")
    b1500.smu1.sampling_source("VOLTAGE", "Auto Ranging", 0, 0.1, 1e-4)
    b1500.send_trigger()
    points = [b1500.read_channels(2) for _ in range(3)]
    assert [point[0][3] for point in points] == [1, 2, 3]
    assert [point[1][3] for point in points] == pytest.approx([1e-5] * 3, rel=0.003)
    assert b1500.query_sampling_settings()["Number of Samples"] == "3"


def test_qcodes_lines(make_rig):
    rig = make_rig(wiring=WIRING, modules=MODULES)
    rig.send("WT 0.0,0.0,0.0,0.0,0.0", "WTDCV 0.0,0.0,0.0,0.0,0.0", "WDCV 3,1,0.0,0.0,1")
    rig.send("ACT 2,1", "IMP 101", "LMN 0", "CN 1", "CN 2", "AV -1,0", "FL 1,1", "DV 1,0,0,1e-05")
    rig.send("CMM 1,0", "RI 1,-15", "WM 2", "WM 2,2", "WV 1,1,0,0.0,0.0,1")
    rig.send("WV 1,1,0,0,0.08,3,1e-05", "TSR", "MM 2,1", "FMT 1,1")
    assert rig.ask("*LRN? 31") == "TM1;AV-1,0;CM1;FMT1,1;MM2,1"
    assert rig.ask("*LRN? 33").startswith("WM2,2;WT0.0000,0.0000,0.0000,0.0000,0.0000;WV1,1,0,")
    assert rig.table(2, "XE")[1][:, 0] == pytest.approx([0, 4e-6, 8e-6], abs=1e-8)
    rig.send("MT 0,0.01,3", "MM 10,1", "DV 1,0,0.05,1e-05", "FMT 1,0")
    assert rig.table(1, "XE")[1].ravel() == pytest.approx([5e-6] * 3, rel=0.003)
