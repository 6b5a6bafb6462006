@echo off
rem Install or upgrade the `fewhours` command on Windows: install.cmd [BACKEND]
rem BACKEND is a value of uv's --torch-backend, or pypi. docs/install.md describes the default.
setlocal
pushd "%~dp0"
set /p python_version=<.python-version
rem Windows on ARM emulates x64, for which every dependency has a wheel.
set "python=cpython-%python_version%-windows-x86_64-none"
set "wheel_directory=%TEMP%\fewhours-wheel-%RANDOM%"
set status=2

if not exist "%SystemRoot%\System32\msvcp140.dll" (
    echo error: torch needs Microsoft's Visual C++ runtime. Install it, and run this file again:
    echo https://aka.ms/vs/17/release/vc_redist.x64.exe
    goto finish
)

rem PyPI's build has no CUDA. Without an NVIDIA card, `auto` would select the large XPU build for Intel graphics.
set backend=pypi
call nvidia-smi >nul 2>nul
if %errorlevel% equ 0 set backend=auto
if not "%~1"=="" set "backend=%~1"
set backend_option=
if not "%backend%"=="pypi" set "backend_option=--torch-backend %backend%"

set uv=uv
call uv --version >nul 2>nul
if %errorlevel% equ 0 goto install
set "UV_INSTALL_DIR=%USERPROFILE%\.local\bin"
set uv="%UV_INSTALL_DIR%\uv.exe"
powershell -NoProfile -ExecutionPolicy ByPass -Command "irm https://astral.sh/uv/install.ps1 | iex"
if %errorlevel% neq 0 goto finish

:install
rem With --no-build nothing is ever compiled, but uv then also requires this project as a wheel.
call %uv% build --quiet --wheel --python %python% --out-dir "%wheel_directory%"
if %errorlevel% neq 0 goto finish
pushd "%wheel_directory%"
for %%w in (*.whl) do set "wheel=%wheel_directory%\%%w"
popd
call %uv% tool install --no-build --reinstall --compile-bytecode --python %python% %backend_option% "%wheel%"
if %errorlevel% neq 0 goto finish
call %uv% tool update-shell
rem The command is not on this window's PATH yet. cmd would misread a non-ASCII path from `uv tool dir --bin`.
set "bin_directory=%USERPROFILE%\.local\bin"
if defined XDG_DATA_HOME set "bin_directory=%XDG_DATA_HOME%\..\bin"
if defined XDG_BIN_HOME set "bin_directory=%XDG_BIN_HOME%"
if defined UV_TOOL_BIN_DIR set "bin_directory=%UV_TOOL_BIN_DIR%"
set "instruction=Open a new terminal, and run: fewhours app"
call "%bin_directory%\fewhours" shortcut
if %errorlevel% equ 0 set "instruction=To start, double-click fewhours on the desktop."
echo Installed. %instruction%
set status=0

:finish
if exist "%wheel_directory%" rmdir /s /q "%wheel_directory%"
popd
rem After a double click, the window would close before its output is read.
pause
exit /b %status%
