import jax
import numpy as np


def assert_gradient_matches_finite_differences(function, arguments, rng, step=1e-7):
    """Check the reverse pass for each argument, in float64 and with one compilation.

    The reverse pass is the transpose of the forward rule, so this tests both.
    """
    with jax.enable_x64():

        @jax.jit
        @jax.value_and_grad
        def project_output(arguments):
            output = function(*arguments)
            return (output * rng.normal(size=output.shape)).sum()

        for index, gradient in enumerate(project_output(arguments)[1]):
            direction = rng.normal(size=gradient.shape)
            moved = (arguments[index] + sign * step * direction for sign in (1, -1))
            ahead, behind = (
                float(project_output([*arguments[:index], value, *arguments[index + 1 :]])[0])
                for value in moved
            )
            expected = (ahead - behind) / (2 * step)
            np.testing.assert_allclose(np.vdot(gradient, direction), expected, 1e-4, 1e-4)
