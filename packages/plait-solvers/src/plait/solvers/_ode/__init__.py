"""The solution of an ODE as a differentiable function, by the adjoint method."""
