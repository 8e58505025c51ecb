"""A model that a loss only consults is in test mode, and every other model trains."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plait import ad, devices, nn, optimisers, rules, tracker

X = np.random.default_rng(0).normal(2, 3, size=(8, 3)).astype(np.float32)


class Probe(nn.Module):
    """Notes each mode that it is called in. Like Dropout, it has no parameters."""

    def __init__(self):
        self.note = [].append

    def __call__(self, x):
        self.note(nn.is_training(self))
        return x

    @property
    def modes(self):
        return set(self.note.__self__)


class Network(nn.Module):
    def __init__(self):
        self.first = Probe()
        self.body = nn.Chain(nn.Dense(3, 3, rng=0), nn.BatchNorm(3), nn.Dropout(0.5, rng=0))

    def __call__(self, x):
        return self.encode(x)

    def encode(self, x):
        return self.body(self.first(x))

    def trained(self):
        (mode,) = self.first.modes
        assert mode == self.body[1].running_mean.any()
        return mode


@pytest.fixture
def student():
    return Network()


@pytest.fixture
def teacher():
    return Network()


def test_a_teacher_gives_what_it_gives_at_inference(student, teacher, backend):
    def loss(student, x):
        target = teacher(x)
        return nn.losses.mse(student(x), target), target

    _, target = ad.grad(loss, has_aux=True, backend=backend)(student, X)
    assert_array_equal(target, teacher(X))
    assert student.trained() and not teacher.trained()


class Distillation(nn.Module):
    def __init__(self, teacher):
        self.teacher = teacher

    def __call__(self, prediction, x):
        return nn.losses.mse(prediction, self.teacher(x))


class Tutored(nn.Module):
    """Reaches a teacher that it does not hold."""

    def __init__(self, student, teacher):
        self.student, self.consult = student, lambda x: teacher(x)

    def __call__(self, x):
        return nn.losses.mse(self.student(x), self.consult(x))


@rules.non_differentiable
def targets(teacher, x):
    return teacher(x)


LOSSES = {
    "argument": lambda s, t: np.sum(s(X) * t(X)),
    "method": lambda s, t: np.sum(s.encode(X) * t.encode(X)),
    "loss module": lambda s, t: Distillation(t)(s(X), X),
    "inside the student": lambda s, t: Tutored(s, t)(X),
    "stopped input": lambda s, t: np.sum((y := s(X)) * t(rules.stop_gradient(y))),
    "constant function": lambda s, t: np.sum(s(X) * targets(t, X)),
    "checkpoints": lambda s, t: np.sum(ad.checkpoint(s)(X) * ad.checkpoint(t)(X)),
    "half precision": lambda s, t: np.sum(devices.f16(s)(h := devices.f16(X)) * devices.f16(t)(h)),
}


@pytest.mark.parametrize("way", LOSSES)
def test_a_teacher_is_known_however_it_is_called(way, student, teacher, backend):
    ad.grad(LOSSES[way], backend=backend)(student, teacher)
    assert student.trained() and not teacher.trained()


def test_a_teacher_is_known_in_a_second_derivative(student, teacher, backend):
    vector, rebuild = optimisers.destructure(student)
    ad.hvp(lambda v: nn.losses.mse(rebuild(v)(X), teacher(X)), vector, vector, backend=backend)
    assert student.trained() and not teacher.trained()


def test_a_teacher_is_known_in_the_implicit_style(student, teacher):
    student, teacher = tracker.track(student), tracker.track(teacher)
    tracker.gradient(lambda: np.sum(student(X) * teacher(X)), tracker.Params(student))
    assert student.trained() and not teacher.trained()


@pytest.mark.parametrize("wrap", [nn.identity, ad.checkpoint])
def test_a_model_trains_on_input_that_needs_a_gradient(wrap, teacher, backend):
    ad.grad(lambda x: np.sum(wrap(teacher)(2 * x)), backend=backend)(X)
    assert teacher.trained()


@pytest.mark.parametrize("force", [nn.trainmode, nn.mode("train")])
def test_a_teacher_can_be_made_to_train(force, student, teacher, backend):
    forced = force(teacher)
    ad.grad(lambda student: np.sum(student(X) * forced(X)), backend=backend)(student)
    assert teacher.trained()


@dataclass
class Finetuned:
    backbone: Network
    head: nn.Dense
    trainable = ("head",)

    def __call__(self, x):
        return self.head(self.backbone(x))


@pytest.mark.parametrize("run", [lambda m: m(X), lambda m: m.head(m.backbone(X))])
def test_a_fixed_part_of_the_differentiated_model_trains(run, teacher, backend):
    ad.grad(lambda m: np.sum(run(m)), backend=backend)(Finetuned(teacher, nn.Dense(3, 1)))
    assert teacher.trained()


def test_a_layer_with_no_parameters_trains_on_constant_input(backend):
    noise = nn.Chain(Probe())
    ad.grad(lambda w: np.sum(w * noise(X)), backend=backend)(1.0)
    assert noise[0].modes == {True}


def test_a_model_that_a_rule_calls_on_plain_values_trains(student, backend):
    @rules.primitive
    def total(x):
        return np.sum(student(x))

    @rules.rrule(total)
    def total_rule(x):
        return total(x), lambda dy: (dy * student(x),)

    ad.grad(total, backend=backend)(X)
    assert student.trained()


def test_finite_differences_train_the_student(student, backend):
    def loss(student):
        return np.sum(np.sin(student(devices.f64(X))))

    estimate = ad.grad(loss, backend=ad.FiniteDiff())(devices.f64(Network()))
    exact = ad.grad(loss, backend=backend)(devices.f64(student))
    assert_allclose(exact.body[1].scale, estimate.body[1].scale, rtol=1e-6)


def test_an_argument_that_is_no_tree_does_no_harm(student, teacher, backend):
    loop = []
    loop.append(loop)
    ad.grad(lambda s, _: np.sum(s(X) * teacher(X)), backend=backend)(student, loop)
    assert not teacher.trained()
