"""numpy.fft, at even and odd lengths, cut and padded, in each normalisation."""

from numpy import fft

from ...cases import ALL, REAL, R, case, table

FROM_REAL = (fft.rfft, fft.ihfft, fft.rfft2, fft.rfftn)


def transform(f, *args, **kwargs):
    return case(f, *args, dtypes=REAL if f in FROM_REAL else ALL, **kwargs)


test_one_axis = table(
    *[
        row
        for f in (fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft)
        for row in (
            transform(f, R(4)),
            transform(f, R(5, 2), axis=0, norm="ortho"),
            transform(f, R(2, 3), 7, norm="forward"),
            transform(f, R(6), n=3, norm="backward"),
            transform(f, R(6), n=4),
        )
    ]
)

test_many_axes = table(
    *[
        row
        for f in (fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn)
        for row in (
            transform(f, R(2, 3, 2)),
            transform(f, R(3, 2, 3), (2, 5), (2, 0), "ortho"),
            transform(f, R(3, 4), (-1, -1), (0, 1)),
        )
    ],
    *[transform(f, R(2, 2, 3)) for f in (fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2)],
    transform(fft.fft2, R(2, 3), s=(3, 2), norm="forward"),
    transform(fft.fftn, R(2, 3), axes=(1, 1)),
    case(fft.fftshift, R(3, 4)),
    case(fft.ifftshift, R(3, 5), axes=1),
)
