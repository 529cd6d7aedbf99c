"""The former home of these functions, until their last caller has moved."""

from diagnose.project import model, pixels

answers_of, patients_of, thumbnails_of = model.answers_of, model.patients_of, pixels.thumbnails_of
