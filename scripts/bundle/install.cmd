@echo off
rem Double-click this file to install labctl for yourself. It needs no administrator.
setlocal
if not exist "%~dp0installer\install.py" goto packed
set fits=-c "import sys, sysconfig; sys.exit(not sys.version.startswith('@PYTHON@.') or sysconfig.get_platform() != 'win-amd64')"
set python=py -@PYTHON@
%python% %fits% >nul 2>nul
if "%errorlevel%"=="0" goto install
set python=python
%python% %fits% >nul 2>nul
if "%errorlevel%"=="0" goto install
echo This bundle needs 64-bit Python @PYTHON@. Install that, and then start this file again.
goto failed

:packed
echo Copy or unpack the whole bundle folder, and start this file from there.
goto failed

:install
%python% -I "%~dp0installer\install.py"
if not "%errorlevel%"=="0" goto failed
pause
exit /b 0

:failed
pause
exit /b 1
