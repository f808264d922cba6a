import pytest

from platevision import InputError
from platevision.calibration.picker.points_file import read_points, write_points
from platevision.calibration.table.survey import read_survey


@pytest.mark.parametrize(
    "content",
    [
        "u_px,v (pixels),x / m,y_cm,Z [m]\n10,20,1.001,-25,0.06\n",
        "u,v,x,y,z\npx,px,m,cm,mm\n10,20,1.001,-25,60\n",
        "px,px,m,cm,mm\nu,v,x,y,z\n10,20,1.001,-25,60\n",
    ],
)
def test_a_survey_is_converted_to_millimetres_and_saved_in_them(tmp_path, content):
    path = tmp_path / "s.csv"
    path.write_text(content)
    assert read_survey(path).rows() == ["10, 20, 1001, -250, 60"]
    write_points(path, read_points(path, "utf-8"))
    saved = path.read_text("utf-8-sig").splitlines()
    assert saved == ["name,u,v,x_mm,y_mm,z_mm,clicked_on", ",10.0,20.0,1001.0,-250.0,60.0,"]


@pytest.mark.parametrize(
    ("header", "complaint"),
    [
        ("u,v,x,y,n", "has no column x_mm, and x does not end in a known unit"),
        ("u (mm),v,x_mm,y_mm,z_mm", "u is in 'mm'; give it in px"),
        ("u,v,x_mm,y_mm,z (fathom)", "z_mm is in 'fathom'"),
        ("u,v,x_mm,y_mm,z_fathom", "name it z_mm"),
        ("u,v,x_mm,y_mm,Height / m", "name it z_mm"),
        ("u,v,x_m,x_cm,y_mm", "both x_m and x_cm could be x_mm"),
    ],
)
def test_a_survey_in_doubtful_units_is_refused(tmp_path, header, complaint):
    (tmp_path / "s.csv").write_text(f"{header}\n1,2,3,4,5\n")
    with pytest.raises(InputError, match=complaint):
        read_survey(tmp_path / "s.csv")
