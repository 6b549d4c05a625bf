# The steps that change a stream. Python runs signal handlers only between its own instructions, so Ctrl-C cannot come
# between a merge and the counts that go with it, as long as no Python code is called there.

from threading import RLock

from fastpca._runtime.errors import raise_out_of_range
from fastpca._runtime.platform import after_fork
from fastpca._solvers.native import small_moments

cimport cython
from libc.math cimport INFINITY, exp2
from fastpca._accuracy.native cimport stays_within
from fastpca._runtime.native cimport is_single
from fastpca._linalg.moments.native cimport Accumulator, Scaling

cdef object _new_lock = type(RLock())  # the factory is Python code, and slower
cdef Py_ssize_t forks = 0


def _count_fork():
    global forks
    forks += 1


after_fork(_count_fork)


cdef class AtomicStream:
    """The base of `Stream`. It holds in C the fields of `MomentsState` that every update changes."""

    cdef public Accumulator accumulator
    cdef public object fitted, halflife, names, resolved
    cdef public object limits  # of a scatter's diagonal, up to which it is known to be accurate; None if unchecked
    cdef public Py_ssize_t checked_rows  # when a triangle last proved unfit to become a scatter
    cdef public Py_ssize_t rows
    cdef public double count, squared_weights
    cdef public bint single, weighted
    cdef object _lock
    cdef Py_ssize_t forks

    cdef own_lock(self):
        """It is made when first needed, and again after a fork, whose child lacks the thread that may have held it."""
        with cython.critical_section(self):
            if self._lock is None or self.forks != forks:
                lock = _new_lock()
                if self._lock is None or self.forks != forks:  # another thread may have run during the allocation
                    self._lock, self.forks = lock, forks
            return self._lock

    @property
    def lock(self):
        return self.own_lock()

    cdef inline forget_fit(self):
        with cython.critical_section(self):  # results are read without the lock
            stale, self.fitted = self.fitted, None
        return stale

    def add_small(self, X):
        """Add a small plain array without weights. Returns False, and does nothing, for any other batch."""
        cdef Accumulator batch
        if self.halflife is not None or self.limits is None:
            return False
        lock = self.own_lock()
        lock.acquire()  # quicker than `with`
        try:
            batch = small_moments(X, self.accumulator.moments.d)
            if batch is None or not stays_within(self.accumulator, batch, 1, self.limits):
                return False
            self.accumulator.merge(batch, 0, True)
            self.rows += <Py_ssize_t>batch.moments.weight[0]
            self.count += batch.moments.weight[0]
            self.single = self.single and is_single(X)
            self.forget_fit()
            return True
        finally:
            lock.release()

    def absorb(self, Accumulator target, Accumulator batch, limits, batch_fields):
        """Merge `batch` into `target`, which becomes the accumulator. Either may be None. The caller holds the lock."""
        cdef double count, squared_weights, halflives
        cdef Py_ssize_t rows
        names, single, weighted, rows, count, squared_weights, halflives = batch_fields
        if self.count + count == INFINITY:
            raise_out_of_range()
        if target is not None and batch is not None:
            target.merge(batch, halflives, True)
        self.single = single if self.accumulator is None else self.single and (single or not rows)
        with cython.critical_section(self):  # these are also read without the lock
            self.accumulator, self.limits = batch if target is None else target, limits
            if rows and not self.names:
                self.names = names
        self.squared_weights = self.squared_weights * exp2(-2 * halflives) + squared_weights
        if rows:
            self.weighted = self.weighted or weighted
            self.rows, self.count = self.rows + rows, self.count + count
        self.forget_fit()


def stream_after_fit(type cls, FitFields fitted, Scaling scaling, Py_ssize_t rows, bint weighted):
    """A `Stream`, which is `cls`, that keeps the moments of a fit and can go on from them."""
    cdef AtomicStream stream = cls.__new__(cls)
    stream.fitted, stream.names, stream.resolved = fitted, fitted.names, len(fitted.values)
    stream.accumulator, stream.single = scaling.accumulator, scaling.single
    stream.rows, stream.count, stream.weighted = rows, scaling.accumulator.moments.weight[0], weighted
    return stream
