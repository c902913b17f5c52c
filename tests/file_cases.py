"""Helpers for the tests of `conjugate fit` on files."""

import io

import openpyxl
import pytest


def betas(result):
    assert isinstance(result, dict), result
    alpha, beta = result["hyperparameters"].values()
    return dict(zip(result["groups"], zip(alpha, beta, strict=True), strict=True))


def total(result):
    assert isinstance(result, dict), result
    return pytest.approx(result["hyperparameters"]["mu"] * result["rows"], rel=1e-12)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()
