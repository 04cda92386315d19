"""Whether the channels in a bench file are those of the modules that are fitted."""

from collections.abc import Mapping

from instruments.b1500.modules import SMU_MODULES, SPGU, WGFMU
from instruments.core.errors import Refused
from instruments.core.wiring import Terminal


def check_wiring(
    modules: Mapping[int, str], terminals: Mapping[str, Terminal], wgfmu_slots: tuple[int, ...]
) -> None:
    fitted = ", ".join(f"{model} in slot {slot}" for slot, model in modules.items())
    for slot in wgfmu_slots:
        if modules.get(slot) != WGFMU:
            raise Refused(f"wgfmu.slots has {slot}, but the B1500A has {fitted}. Correct the list.")
    for name, terminal in terminals.items():
        if terminal.smu and modules.get(terminal.smu) not in SMU_MODULES:
            raise Refused(
                f"Terminal '{name}' names an SMU in slot {terminal.smu}, but the B1500A has "
                f"{fitted}. Give the slot number, not EasyEXPERT's SMU number."
            )
        if not terminal.pulser:
            continue
        slot, position = divmod(terminal.pulser, 100)
        if modules.get(slot) not in (SPGU, WGFMU) or position not in (1, 2):
            raise Refused(
                f"Terminal '{name}' names pulse channel {terminal.pulser}, but the B1500A has "
                f"{fitted}. An HV-SPGU or a WGFMU in slot 1 has channels 101 and 102."
            )
        if wgfmu_slots or modules[slot] == WGFMU:
            _check_rsu(name, terminal, modules[slot], wgfmu_slots)
        elif terminal.smu and terminal.selector not in range(4):
            raise Refused(
                f"Terminal '{name}' has both an SMU and a pulse channel, so it needs the "
                "16440A port that switches between them: add selector = 0, 1, 2 or 3."
            )


def _check_rsu(name: str, terminal: Terminal, module: str, slots: tuple[int, ...]) -> None:
    if module == SPGU:
        raise Refused(
            f"Terminal '{name}' is on an HV-SPGU, which cannot pulse in step with a WGFMU. Keep a "
            "bench file for each, and leave wgfmu out of this one."
        )
    if (slot := (terminal.pulser or 0) // 100) not in slots:
        raise Refused(
            f"Terminal '{name}' is on the WGFMU in slot {slot}. Say so in the B1500A's table, with "
            f"wgfmu = {{ slots = {sorted({slot, *slots})} }}."
        )
    if terminal.selector is not None:
        raise Refused(
            f"Terminal '{name}' is on a WGFMU, whose RSU switches to the SMU. Leave selector out."
        )
