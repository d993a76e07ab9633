"""Name stages as arguments to run only those."""

from benchmarks.language.few_shot import measure_few_shot
from benchmarks.language.hindsight import measure_hindsight
from benchmarks.language.instructions import measure_instructions
from benchmarks.result_files import select_stages

if __name__ == "__main__":
    for stage in select_stages(measure_few_shot, measure_hindsight, measure_instructions):
        stage()
