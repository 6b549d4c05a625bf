# The steps that change a stream. Python runs signal handlers only between its own instructions, so Ctrl-C cannot come
# between a merge and the counts that go with it, as long as no Python code is called there.

from threading import RLock

from fastpca._runtime.errors import raise_out_of_range
from fastpca._runtime.platform import after_fork
from fastpca._solvers.native import small_update
from fastpca._sources.names import positions_of

cimport cython
from libc.math cimport INFINITY, exp2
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
        if self.halflife is not None or self.accumulator is None:
            return False
        lock = self.own_lock()
        lock.acquire()  # quicker than `with`
        try:
            rows = small_update(X, self.accumulator)
            if not rows:
                return False
            self.rows += <Py_ssize_t>rows
            self.count += <Py_ssize_t>rows
            self.single = self.single and is_single(X)
            self.forget_fit()
            return True
        finally:
            lock.release()

    def absorb(
        self, Accumulator batch, names, bint single, bint weighted, Py_ssize_t rows, double count,
        double squared_weights=0, double halflives=0,
    ):
        """Age the rows so far by `halflives`, and add a batch with these fields. A first batch is kept, not copied."""
        lock = self.own_lock()
        lock.acquire()
        try:
            if not (rows or (halflives and self.rows)):
                return
            if self.names and names and self.names != names:
                batch = batch.take(positions_of(self.names, names))
            if self.count + count == INFINITY:
                raise_out_of_range()
            if self.accumulator is None:
                self.accumulator, self.single = batch, single
            else:
                self.accumulator.merge(batch, halflives, True)
            self.squared_weights = self.squared_weights * exp2(-2 * halflives) + squared_weights
            if rows:
                self.names = self.names or names
                self.single, self.weighted = self.single and single, self.weighted or weighted
                self.rows, self.count = self.rows + rows, self.count + count
            self.forget_fit()
        finally:
            lock.release()


def stream_after_fit(type cls, FitFields fitted, Scaling scaling, Py_ssize_t rows, bint weighted):
    """A `Stream`, which is `cls`, that keeps the moments of a fit and can go on from them."""
    cdef AtomicStream stream = cls.__new__(cls)
    stream.fitted, stream.names, stream.resolved = fitted, fitted.names, len(fitted.values)
    stream.accumulator, stream.single = scaling.accumulator, scaling.single
    stream.rows, stream.count, stream.weighted = rows, scaling.accumulator.moments.weight[0], weighted
    return stream
