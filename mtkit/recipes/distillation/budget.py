"""How a time limit is shared between the teacher and the student, and which search the teacher can afford."""

from dataclasses import dataclass

DEV_SHARE = 0.1  # the most that the teacher spends on the dev set
MIN_INPUT_SHARE, MAX_TEACHER_SHARE = 0.3, 0.8
EPOCHS = 30  # a student that would see its pairs more often than this gains more from further pairs
STUDENT_BYTES_PER_SECOND = 50_000  # of source text, in training on one core; a rough figure is enough
STEP_BYTES, USUAL_STEPS = 8000, 10_000  # source text in one update, and updates in a job without --steps; also rough
BEAM_COST = 0.5  # each further hypothesis adds about this share of the time of greedy search
COMPARISON_BYTES_PER_SECOND = 5_000  # of dev sources, for all the searches that the student tries
ENDING_SECONDS = 4.0  # to compress the student, score it, and exit


@dataclass(frozen=True)
class TeacherPlan:
    """Times are in seconds from the start of the job. None means that there is no limit."""

    beam: int
    input_until: float | None
    recombined_until: float | None

    def has_time_to_recombine(self, elapsed: float) -> bool:
        return self.recombined_until is None or elapsed < self.recombined_until


def plan_without_time_limit(steps: int | None, source_bytes: int, beam: int) -> TeacherPlan:
    epochs = (steps or USUAL_STEPS) * STEP_BYTES / source_bytes
    return TeacherPlan(beam, input_until=None, recombined_until=None if epochs > EPOCHS else 0.0)


def plan_teacher(
    *, seconds: float, elapsed: float, source_bytes: int, bytes_per_second: float, beam: int, threads: int
) -> TeacherPlan:
    """`bytes_per_second` is the teacher's measured speed with this `beam`, which is its default."""
    left = max(0.0, seconds - elapsed)
    teacher_cost = 1 / bytes_per_second
    student_cost = EPOCHS / (STUDENT_BYTES_PER_SECOND * threads**0.8)
    balanced_share = min(MAX_TEACHER_SHARE, teacher_cost / (teacher_cost + student_cost))
    input_seconds = left * max(MIN_INPUT_SHARE, balanced_share)
    # More sentences teach a student more than a wider search does.
    greedy_seconds = source_bytes * teacher_cost / _relative_cost(beam)
    affordable = [size for size in range(1, beam + 1) if greedy_seconds * _relative_cost(size) <= input_seconds]
    return TeacherPlan(max(affordable, default=1), elapsed + input_seconds, elapsed + left * balanced_share)


def student_minutes(seconds: float, elapsed: float, dev_bytes: int) -> float:
    """The time that is left, less that for the comparison with the teacher."""
    left = seconds - elapsed
    comparison = min(dev_bytes / COMPARISON_BYTES_PER_SECOND, left / 5)
    return max(0.01, (left - comparison - ENDING_SECONDS) / 60)


def _relative_cost(beam: int) -> float:
    return 1 + BEAM_COST * (beam - 1)
