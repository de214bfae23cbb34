"""What speed is measured against."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import pdist, squareform


class _DenseContrast:
    def __init__(self, x, y, x_width, y_width, regularization):
        self.x, self.x_width, self.ridge = x, x_width, len(x) * regularization * np.eye(len(x))
        self.response = self._centre(self._gram(y, y_width))

    @staticmethod
    def _gram(points, width):
        return np.exp(-squareform(pdist(points / width, "sqeuclidean")))

    @staticmethod
    def _centre(gram):
        gram = gram - gram.mean(axis=0)
        return gram - gram.mean(axis=1, keepdims=True)

    def _inverse(self, gram):
        return np.linalg.inv(self._centre(gram) + self.ridge)

    def value(self, basis):
        return np.vdot(self.response, self._inverse(self._gram(self.x @ basis, self.x_width)))

    def descend(self, basis):
        """One step of steepest descent, with a line search."""
        gram = self._gram(self.x @ basis, self.x_width)
        inverse = self._inverse(gram)
        pairs = gram * (inverse @ self.response @ inverse)
        gradient = self.x.T @ (np.diag(pairs.sum(axis=1)) - pairs) @ self.x @ basis
        gradient /= np.linalg.norm(gradient, 2)

        def after(step):
            return np.linalg.qr(basis - step * gradient)[0]

        search = minimize_scalar(lambda s: self.value(after(s)), bounds=(0, 10), method="bounded")
        return after(search.x)


def textbook_kdr(x, y, d):
    """The published algorithm: dense inverses, median widths, 50 annealed steps, no tuning."""
    y = np.reshape(y, (len(x), -1))
    x_width, y_width = (
        np.median(pdist(x)) * (2 * d / x.shape[1]) ** 0.5,
        np.median(pdist(y)) * 2**0.5,
    )
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(x.shape[1], d)))[0]
    for factor in np.sqrt(np.linspace(4, 1, 50)):
        basis = _DenseContrast(x, y, factor * x_width, factor * y_width, 1e-4).descend(basis)
    return basis


def kernel_pass(z):
    """The least that any rank-64 method does: an n x 64 kernel and its Gram product, once."""
    centres, product = z[:64], 0
    for block in np.array_split(z, len(z) // 2048):
        exponent = (
            block @ (2 * centres.T)
            - (centres**2).sum(axis=1)
            - (block**2).sum(axis=1, keepdims=True)
        )
        kernel = np.exp(exponent)
        product = product + kernel.T @ kernel
    return product
