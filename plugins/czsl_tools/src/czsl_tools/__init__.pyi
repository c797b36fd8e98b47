from .comparison.comparing import compare as compare
from .comparison.on_data import compare_on_data as compare_on_data
from .comparison.writing import format_comparison as format_comparison
from .sweeps.plan import PlannedRun as PlannedRun
from .sweeps.plan import plan_sweep as plan_sweep
from .sweeps.record import SweepRun as SweepRun
from .sweeps.running import run_sweep as run_sweep
from .templates.writing import write_plugin as write_plugin
